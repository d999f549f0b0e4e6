# kubectl apply -k deploy/kubernetes. docs/deploying.md lists the secrets that the pods need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [brokers.yaml, workers.yaml]

# Where you pushed the image of deploy/Containerfile.
images:
  - {name: sandgate, newName: registry.example/sandgate, newTag: latest}

# Its name has a hash of the file, so a change replaces the brokers one at a time.
configMapGenerator:
  - {name: sandgate-config, namespace: sandgate, files: [sandgate.yaml]}
