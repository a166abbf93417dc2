apiVersion: apps/v1
kind: Deployment
metadata:
  name: ecorad-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: ecorad-worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ecorad-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their ECORAD_* variables would be taken for settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: ecorad-node
          env:
            - { name: PGPASSWORD_FILE, value: /run/secrets/database/password }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          args: [worker, --data, node]
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: data, mountPath: /var/lib/ecorad }
            - { name: scratch, mountPath: /tmp }
            - { name: database, mountPath: /run/secrets/database, readOnly: true }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: ecorad-data } }
        - { name: scratch, emptyDir: {} }
        - { name: database, secret: { secretName: ecorad-database, defaultMode: 288 } } # 0440
