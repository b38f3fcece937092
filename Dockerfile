FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -tags grpcnotrace -trimpath -ldflags="-s -w" -o /out/penstock ./cmd/penstock
RUN go run ./packaging/notices linux/$TARGETARCH >/out/THIRD_PARTY_NOTICES

FROM --platform=$BUILDPLATFORM maven:3.9.9-eclipse-temurin-17 AS kafka-libs
COPY packaging/kafka-libs.xml /src/
RUN mvn --batch-mode --quiet --file /src/kafka-libs.xml org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory=/opt/kafka/libs

# `docker build --target java .` also runs Java plugins, each from a folder in /opt/plugins.
FROM eclipse-temurin:17.0.15_6-jre AS java
COPY --from=kafka-libs /opt/kafka/libs /opt/kafka/libs
COPY --from=build /out/penstock /usr/local/bin/penstock
COPY --from=build /out/THIRD_PARTY_NOTICES /usr/share/doc/penstock/
RUN mkdir /opt/plugins
ENV CONNECT_JAVA_KAFKA_LIBS=/opt/kafka/libs
ENV CONNECT_PLUGIN_PATH=/opt/plugins
ENV CONNECT_REST_HOST_NAME=0.0.0.0
USER 65532:65532
EXPOSE 8083
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["penstock", "health"]
ENTRYPOINT ["penstock"]
CMD ["run"]

# The default is the binary alone.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /usr/share/zoneinfo.zip
COPY --from=build /out/penstock /usr/local/bin/penstock
COPY --from=build /out/THIRD_PARTY_NOTICES /usr/share/doc/penstock/
ENV PATH=/usr/local/bin
ENV ZONEINFO=/usr/share/zoneinfo.zip
# Not CONNECT_LISTENERS, which would win over a user's CONNECT_REST_PORT.
ENV CONNECT_REST_HOST_NAME=0.0.0.0
USER 65532:65532
EXPOSE 8083
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["penstock", "health"]
ENTRYPOINT ["penstock"]
CMD ["run"]
