# With no resources, a pod is the first to be killed for memory.
apiVersion: v1
kind: Pod
metadata:
  name: qos-best-effort
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [cat, /proc/self/oom_score_adj]
