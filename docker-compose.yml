# A local cluster: Kafka, Google's Pub/Sub emulator and two workers.
# It has no logins, so its ports are published on loopback only.
# examples/README.md walks through it.
name: penstock

x-worker: &worker
  build: .
  restart: on-failure
  depends_on:
    kafka: {condition: service_healthy}
    pubsub-setup: {condition: service_completed_successfully}

x-worker-environment: &worker-environment
  CONNECT_BOOTSTRAP_SERVERS: kafka:19092
  CONNECT_GROUP_ID: penstock
  CONNECT_REST_PORT: "8083"
  PUBSUB_EMULATOR_HOST: pubsub:8085

x-gcloud-image: &gcloud-image google/cloud-sdk:528.0.0-emulators

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 30s
      retries: 12

  pubsub:
    image: *gcloud-image
    command: [gcloud, beta, emulators, pubsub, start, --project=demo, "--host-port=0.0.0.0:8085"]
    ports: ["127.0.0.1:8085:8085"]
    healthcheck:
      test: [CMD, curl, -fsS, "localhost:8085"]
      interval: 2s
      retries: 60

  # Makes two topics with a subscription each, unless they exist, and exits.
  pubsub-setup:
    image: *gcloud-image
    depends_on:
      pubsub: {condition: service_healthy}
    command:
      - sh
      - -ec
      - |
        curl -fs pubsub:8085/v1/projects/demo/topics/events ||
          curl -fsS -X PUT pubsub:8085/v1/projects/demo/topics/events
        curl -fs pubsub:8085/v1/projects/demo/subscriptions/events-to-kafka ||
          curl -fsS -X PUT pubsub:8085/v1/projects/demo/subscriptions/events-to-kafka \
            -H 'Content-Type: application/json' -d '{"topic": "projects/demo/topics/events"}'
        curl -fs pubsub:8085/v1/projects/demo/topics/events-out ||
          curl -fsS -X PUT pubsub:8085/v1/projects/demo/topics/events-out
        curl -fs pubsub:8085/v1/projects/demo/subscriptions/events-out ||
          curl -fsS -X PUT pubsub:8085/v1/projects/demo/subscriptions/events-out \
            -H 'Content-Type: application/json' -d '{"topic": "projects/demo/topics/events-out"}'

  worker1:
    <<: *worker
    ports: ["127.0.0.1:8083:8083"]
    environment:
      <<: *worker-environment
      CONNECT_REST_ADVERTISED_HOST_NAME: worker1

  worker2:
    <<: *worker
    ports: ["127.0.0.1:8084:8083"]
    environment:
      <<: *worker-environment
      CONNECT_REST_ADVERTISED_HOST_NAME: worker2
