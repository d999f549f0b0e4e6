# Gives the workers gVisor. To use it, add "patches: [{path: gvisor.yaml}]" to kustomization.yaml,
# and build the image with --build-arg RUNTIMES="python3 runsc".
#
# Such a worker must be root and write to its cgroup, so its pod is privileged. Jobs and runsc are
# not. Give these pods nodes that hold nothing else.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: sandgate-workers}
spec:
  template:
    spec:
      hostUsers: true
      securityContext: {runAsNonRoot: false, runAsUser: 0, runAsGroup: 0, fsGroup: null}
      containers:
        - name: worker
          securityContext:
            privileged: true
            allowPrivilegeEscalation: true
            capabilities: null
            procMount: null
