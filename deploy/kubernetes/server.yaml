# docs/deploy.md has the commands that make the secret.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: daggerfleet
spec:
  serviceName: daggerfleet
  replicas: 1 # Only one server can open a data directory.
  selector:
    matchLabels: { app: daggerfleet-server }
  template:
    metadata:
      labels: { app: daggerfleet-server }
    spec:
      automountServiceAccountToken: false
      # The Service would otherwise set variables that begin with DAGGERFLEET_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: daggerfleet-server:0.1.0
          command: [daggerfleet-server, --secrets, /secrets, --metrics, "0.0.0.0:7421", --log, json]
          env:
            - { name: DAGGERFLEET_DATA, value: /data }
            - { name: DAGGERFLEET_LISTEN, value: "0.0.0.0:7420" }
          ports:
            - { name: grpc, containerPort: 7420 }
            - { name: metrics, containerPort: 7421 }
          startupProbe:
            httpGet: { path: /readyz, port: metrics, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: metrics, scheme: HTTPS }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics, scheme: HTTPS }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: daggerfleet-server, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: daggerfleet
spec:
  # For robots outside the cluster, make it a LoadBalancer that passes TCP through.
  type: ClusterIP
  # A server whose disk is full is not ready, and must still answer reads.
  publishNotReadyAddresses: true
  selector: { app: daggerfleet-server }
  ports:
    - { name: grpc, port: 7420, targetPort: grpc }
