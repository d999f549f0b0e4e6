# Brokers keep all that matters in PostgreSQL, and need no privilege.
apiVersion: v1
kind: Namespace
metadata:
  name: sandgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: broker, namespace: sandgate}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: sandgate-broker}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandgate-broker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 770
        runAsGroup: 770
        fsGroup: 770
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sandgate-broker}
      containers:
        - name: broker
          image: sandgate
          args: [serve, --slots=0, --log-format=json]
          env:
            - {name: SANDGATE_CONFIG, value: /etc/sandgate/sandgate.yaml}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: sandgate-database, key: password}
          ports:
            - {name: nng, containerPort: 7700}
            - {name: grpc, containerPort: 7701}
            - {name: https, containerPort: 7702}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sandgate, readOnly: true}
            - {name: state, mountPath: /var/lib/sandgate}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: sandgate-config}
              - secret:
                  name: sandgate-tls
                  items:
                    - {key: tls.crt, path: tls/tls.crt}
                    - {key: tls.key, path: tls/tls.key}
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: broker, namespace: sandgate}
spec:
  selector: {app.kubernetes.io/name: sandgate-broker}
  ports:
    - {name: nng, port: 7700, targetPort: nng}
    - {name: grpc, port: 7701, targetPort: grpc}
    - {name: https, port: 7702, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: broker, namespace: sandgate}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: sandgate-broker}
