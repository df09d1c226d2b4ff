# One process with all three roles. Name your image, your brokers and your Kafka user, then:
#   kubectl create secret generic streameval --from-file=ca.pem --from-file=password
#   kubectl apply -f deploy/kubernetes
#   kubectl port-forward streameval-0 9465    # the page, which names users and items, is not on the network
# For a cluster without TLS or logins, remove [security], and the volume `secrets` with its mount.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streameval
data:
  streameval.toml: |
    brokers = "kafka:9093"
    listen = "0.0.0.0:9464"
    page_listen = "127.0.0.1:9465"
    state = "/data/state"

    [security]
    ca_file = "/etc/streameval-secrets/ca.pem"
    sasl = "SCRAM-SHA-512"
    username = "streameval"
    password_file = "/etc/streameval-secrets/password"
---
apiVersion: v1
kind: Service
metadata:
  name: streameval
  labels: {app.kubernetes.io/name: streameval}
spec:
  clusterIP: None
  # A process that is not ready still has series that say why.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streameval}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streameval
spec:
  serviceName: streameval
  # Further workers must share one volume, which a claim template does not give them.
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streameval}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streameval}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streameval
          image: streameval:0.1.0
          args: [serve, --config, /etc/streameval/streameval.toml]
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/streameval, readOnly: true}
            - {name: secrets, mountPath: /etc/streameval-secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: streameval}}
        - name: secrets
          secret:
            secretName: streameval
            defaultMode: 0440
            items: [{key: ca.pem, path: ca.pem}, {key: password, path: password}]
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
