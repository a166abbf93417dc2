# Needs the two secrets that docs/deploy.md names, and a PostgreSQL database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ecorad
resources: [data.yaml, node.yaml, worker.yaml]
configMapGenerator:
  - { name: ecorad-settings, files: [node.toml] }
images:
  - { name: ecorad-node, newName: registry.example.org/ecorad-node, newTag: 0.5.0 }
