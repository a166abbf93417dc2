# Its storage class must offer hard links and file locks, as NFS 4 and CephFS do.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ecorad-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 500Gi }
