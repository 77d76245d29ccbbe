# Simulators for a run that exists. Each exits when the run has finished.
apiVersion: batch/v1
kind: Job
metadata:
  name: daggerfleet-workers
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: OnFailure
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
        - name: worker
          image: daggerfleet-worker:0.1.0
          command: [daggerfleet-worker, --run, road]
          env:
            - { name: DAGGERFLEET_SERVER, value: "daggerfleet:7420" }
            - { name: DAGGERFLEET_CREDENTIALS, value: /secrets/worker.json }
          resources:
            requests: { cpu: "1", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: outbox, mountPath: /outbox }
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: outbox
          emptyDir: {}
        - name: secrets
          secret: { secretName: daggerfleet-worker, defaultMode: 288 } # 0440
