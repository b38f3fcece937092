// The types that the page's scripts share. Replies are described in full in ../openapi.json.

type Config = Record<string, string>;
type Child = Node | string | number | false | null | undefined | Child[];

interface Job { id?: number; state: string; worker_id: string; trace?: string }
interface Task extends Job { id: number }
interface Status { connector: Job; tasks: Task[] }
interface Connector { status: Status; info: { name: string; config: Config; type: string } }
interface PluginInfo { class: string; type: string }

interface Definition {
  name: string;
  type?: string;
  required?: boolean;
  importance?: string;
  default_value?: string | null;
  documentation?: string;
}
interface Validation { configs: { definition: Definition; value: { recommended_values: string[]; errors: string[] } }[] }
/** A setting, with the worker's verdict on it. */
interface Setting extends Definition { choices: string[]; errors: string[]; warnings: string[] }

interface TaskActivity { id: number; worker_id: string; written: number; lag?: number; oldest_unacked_seconds?: number }
interface Activity {
  workers: { worker_id: string; time_ms: number; error?: string }[];
  connectors: Record<string, { complete: boolean; tasks: TaskActivity[] }>;
}
type Figure = 'rate' | 'lag' | 'age';
interface Point { at: number; value: number | undefined }

/** Its numbers are kept as text, since they may exceed JavaScript's. */
interface Offset { partition: Record<string, unknown> | null; offset: Record<string, unknown> | null }

interface ShownBytes { text?: string; base64?: string; size: number; truncated?: boolean }
interface DeadLetter {
  partition: number;
  offset: number;
  stage: string;
  cause: string;
  origin?: string;
  record: { topic: string; time?: string; key: ShownBytes | null; value: ShownBytes | null; headers: { name: string; value: ShownBytes | null }[] };
}
interface DeadLetters { topic: string; letters: DeadLetter[]; unowned: number; next?: string }
interface Replay { delivered: number; filtered: number; failed: number; until?: string }

interface PartitionEnd { topic: string; partition: number; target_topic: string; source_end: number; target_end: number }
interface GroupPosition {
  topic: string;
  partition: number;
  source_offset: number;
  target_offset: number;
  current_offset: number;
  exact: boolean;
  why?: string;
}
interface Group { group: string; live_on_source: boolean; live_on_target: boolean; problem?: string; partitions: GroupPosition[] | null }
interface Translation { groups: Group[] | null; notes: string[] }

/** What the worker that serves the page says of itself. */
interface WorkerFacts { labels: Record<string, string>; connected: boolean; deliveryTimeout?: number }

interface View {
  title: string;
  draw(): Child;
  /** Called after each poll that the worker answered, to load what is still missing. */
  polled?(): void;
  /** Whether leaving would lose input. */
  unsaved?: boolean;
}

/** What the views share. */
interface App {
  connectors: Map<string, Connector>;
  /** Whether the connectors are only what the worker last said. */
  outdated: boolean;
  history: import('./series.js').History;
  worker?: WorkerFacts;
  /** The list's address, with its filter. */
  listHash: string;
  draw(): void;
  refresh(): Promise<void>;
}
