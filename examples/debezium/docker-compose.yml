# Kafka, PostgreSQL, and a worker that runs Debezium's connector.
# It has no logins, so its ports are published on loopback only.
# README.md walks through it.
name: penstock-debezium

services:
  kafka:
    extends: {file: ../../docker-compose.yml, service: kafka}

  postgres:
    image: postgres:17.5
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    healthcheck:
      test: [CMD, pg_isready, --host, localhost]
      interval: 2s
      retries: 60

  # Puts the plugin's jars in a volume, and exits.
  plugins:
    image: maven:3.9.9-eclipse-temurin-17
    command:
      - mvn
      - --batch-mode
      - --quiet
      - --file=/example/plugins.xml
      - org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
      - -DoutputDirectory=/opt/plugins/debezium-postgres
    volumes: ["./plugins.xml:/example/plugins.xml:ro", "plugins:/opt/plugins"]

  worker:
    build: {context: ../.., target: java}
    restart: on-failure
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
      plugins: {condition: service_completed_successfully}
    ports: ["127.0.0.1:8083:8083"]
    volumes: ["plugins:/opt/plugins:ro"]
    environment:
      CONNECT_BOOTSTRAP_SERVERS: kafka:19092
      CONNECT_GROUP_ID: penstock
      CONNECT_REST_PORT: "8083"
      CONNECT_REST_ADVERTISED_HOST_NAME: worker

volumes:
  plugins:
