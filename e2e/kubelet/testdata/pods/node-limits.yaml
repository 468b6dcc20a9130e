# Resource limits are those of the node's own processes.
apiVersion: v1
kind: Pod
metadata:
  name: node-limits
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    # The two that are left out follow from the machine's memory.
    command: [grep, -Ev, processes|pending, /proc/self/limits]
