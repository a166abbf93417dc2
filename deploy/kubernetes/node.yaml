apiVersion: apps/v1
kind: Deployment
metadata:
  name: ecorad-node
spec:
  replicas: 1 # a data folder has one node
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: ecorad-node }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ecorad-node }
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
        - name: node
          image: ecorad-node
          env:
            - { name: PGPASSWORD_FILE, value: /run/secrets/database/password }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          ports:
            - { name: dicom, containerPort: 11112 }
            - { name: https, containerPort: 8112 }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          startupProbe:
            tcpSocket: { port: https }
            failureThreshold: 60 # an upgrade may have a large database to migrate
          # Not /health: a restart mends neither a full disk nor a database that is away.
          livenessProbe:
            tcpSocket: { port: https }
          readinessProbe:
            httpGet: { path: /ready, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /var/lib/ecorad }
            - { name: scratch, mountPath: /tmp }
            - { name: database, mountPath: /run/secrets/database, readOnly: true }
            - { name: tls, mountPath: /run/secrets/tls, readOnly: true }
            - { name: settings, mountPath: /etc/ecorad, readOnly: true }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: ecorad-data } }
        - { name: scratch, emptyDir: {} }
        - { name: database, secret: { secretName: ecorad-database, defaultMode: 288 } } # 0440
        - { name: tls, secret: { secretName: ecorad-tls, defaultMode: 288 } }
        - { name: settings, configMap: { name: ecorad-settings } }
---
apiVersion: v1
kind: Service
metadata:
  name: ecorad-node
spec:
  type: LoadBalancer # add your provider's annotation for an internal address
  externalTrafficPolicy: Local # allowed_peers needs the caller's own address
  loadBalancerSourceRanges: [10.0.0.0/8]
  selector: { app.kubernetes.io/name: ecorad-node }
  ports:
    - { name: dicom, port: 11112, targetPort: dicom }
    - { name: https, port: 8112, targetPort: https }
