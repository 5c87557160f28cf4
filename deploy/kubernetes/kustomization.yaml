apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The namespace is not among the resources, so that `kubectl delete -k` cannot take the volume with it.
namespace: hubline
resources: [statefulset.yaml, service.yaml]

configMapGenerator:
  - name: hubline-cloud
    files: [cloud.toml]

images:
  - name: hubline
    newName: registry.example.com/hubline
    newTag: 0.1.0
