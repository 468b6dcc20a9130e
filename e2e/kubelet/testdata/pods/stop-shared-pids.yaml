# In a shared pid namespace, TERM ends a container that has no handler.
apiVersion: v1
kind: Pod
metadata:
  name: stop-shared-pids
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'echo stop this pod; exec sleep 600']
