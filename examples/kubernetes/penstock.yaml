# Two workers and a Service. Build the image from the Dockerfile, push it to your
# registry, and set `image` and bootstrap.servers. See docs/production.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock
data:
  worker.properties: |
    bootstrap.servers=kafka:9092
    group.id=penstock
    # There is no login, so admit only trusted clients with a NetworkPolicy.
    listeners=http://0.0.0.0:8083
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: penstock}
  template:
    metadata:
      labels: {app.kubernetes.io/name: penstock}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: penstock
          image: registry.example.com/penstock:1.0.0
          args: [run, --log-format=json, /etc/penstock/worker.properties]
          env:
            - name: CONNECT_REST_ADVERTISED_HOST_NAME
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: rest, containerPort: 8083}
          # /health fails while Kafka is unreachable, which a restart would not cure.
          readinessProbe:
            httpGet: {path: /health, port: rest}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /, port: rest}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/penstock, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: penstock}
---
apiVersion: v1
kind: Service
metadata:
  name: penstock
spec:
  selector: {app.kubernetes.io/name: penstock}
  ports:
    - {name: rest, port: 8083, targetPort: rest}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: penstock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: penstock}
