package rest

import (
	"context"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/runtime"
)

// parallelFlows bounds the flows whose status is read at once.
const parallelFlows = 16

// The pieces of the page. Every value passes through markup.
const (
	flowsPage = `<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <meta name="color-scheme" content="light dark">
  <meta http-equiv="refresh" content="5">
  <title>Flows · Penstock</title>
  <link rel="icon" href="ui/icon.svg">
  <link rel="stylesheet" href="ui/base.css">
  <link rel="stylesheet" href="ui/views.css">
</head>
<body>
  <header class="top"><a class="brand" href="ui"><img src="ui/icon.svg" alt="" width="26" height="26">Penstock</a></header>
  <main><h1>Flows</h1>%s</main>
  <footer><a href="metrics">Metrics</a><a href="health">Health</a></footer>
</body>
</html>
`
	flowHeading  = `<ul class="panel connectors flow"><li><div class="who"><h2><a href=".%s/ui">%s → %s</a></h2><span class="hint">%s</span></div>`
	connectorRow = `<li><div class="who"><a href=".%s/ui#/connectors/%s">%s</a><span class="hint">%s</span></div>`
	conditionTag = `<span class="pill %s">%s</span>`
	causeTag     = `<p class="cause %s"><span>%s</span></p>`
)

// statusPage shows each flow and its connectors, and leads to their own pages.
func (n nodeAPI) statusPage(c *call) (reply, error) {
	if strings.HasSuffix(c.URL.Path, "/") {
		return redirect("../ui")
	}
	var sections []*strings.Builder
	var reads errgroup.Group
	reads.SetLimit(parallelFlows)
	for flow, worker := range n.Flows() {
		section := new(strings.Builder)
		sections = append(sections, section)
		reads.Go(func() error { writeFlow(c.Context(), section, flow, worker); return nil })
	}
	_ = reads.Wait() // a flow's fault is part of the page
	var body strings.Builder
	for _, section := range sections {
		body.WriteString(section.String())
	}
	return found(staticFile{"flows.html", fmt.Appendf(nil, flowsPage, body.String())}, nil)
}

func writeFlow(ctx context.Context, page *strings.Builder, flow runtime.Flow, worker *runtime.Worker) {
	defer page.WriteString("</ul>\n")
	role := "Copies topics"
	if !flow.Enabled {
		role = "Not enabled: only sends heartbeats to " + flow.Target
	}
	markup(page, flowHeading, flow.Path(), flow.Source, flow.Target, role)
	var connectors map[string]runtime.Overview
	err := worker.Health(ctx)
	if err == nil {
		connectors, err = worker.Overview(ctx)
	}
	if code, report := reportHealth(err); code != http.StatusOK {
		writeCondition(page, "stalled", report.Status, report.Message)
		return
	}
	page.WriteString("</li>")
	for _, name := range slices.Sorted(maps.Keys(connectors)) {
		status := connectors[name].Status
		tasks := fmt.Sprint(len(status.Tasks), " tasks")
		if len(status.Tasks) == 1 {
			tasks = "1 task"
		}
		markup(page, connectorRow, flow.Path(), escapeSegment(name), name, tasks)
		condition, trace := worstCondition(status)
		writeCondition(page, condition, condition, trace)
	}
}

// writeCondition ends a row.
func writeCondition(page *strings.Builder, class, label, cause string) {
	markup(page, conditionTag, class, strings.ToUpper(label[:1])+label[1:])
	if strings.HasPrefix(cause, "Notice: ") {
		class = "notice"
	}
	if cause != "" {
		markup(page, causeTag, class, fmt.Sprintf("%.600s", cause))
	}
	page.WriteString("</li>")
}

// worstCondition sums a connector and its tasks up as ui/status.js does.
func worstCondition(status runtime.ConnectorStatus) (condition, trace string) {
	byUrgency := []string{"failed", "stalled", "stale", "restarting", "unassigned", "stopped", "paused", "running"}
	jobs := []runtime.State{status.Connector}
	for _, task := range status.Tasks {
		jobs = append(jobs, task.State)
	}
	condition = "running"
	for _, job := range jobs {
		own := strings.ToLower(job.State)
		switch {
		case own == "failed":
		case strings.HasPrefix(job.Trace, "This view is stale"):
			own = "stale"
		case strings.HasPrefix(job.Trace, "Stalled since"):
			own = "stalled"
		case !slices.Contains(byUrgency, own):
			own = "unassigned"
		}
		if slices.Index(byUrgency, own) < slices.Index(byUrgency, condition) || own == condition && trace == "" {
			condition, trace = own, job.Trace
		}
	}
	return condition, trace
}

// markup writes a piece of the page, with each value as text.
func markup(page *strings.Builder, format string, values ...string) {
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = html.EscapeString(value)
	}
	fmt.Fprintf(page, format, escaped...)
}
