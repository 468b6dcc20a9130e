# The cgroups of a container and its pod, when only the pod has requests and limits.
apiVersion: v1
kind: Pod
metadata:
  name: node-cgroup-pod-resources
spec:
  restartPolicy: Never
  volumes: [{name: cgroups, hostPath: {path: /sys/fs/cgroup}}]
  resources: {requests: {cpu: 300m, memory: 1Mi}, limits: {cpu: 1500m, memory: 64Mi}}
  containers:
  - name: main
    image: localhost/busybox:1
    volumeMounts: &node [{name: cgroups, mountPath: /node, readOnly: true}]
    command: &show
    - sh
    - -c
    - |
      cd /sys/fs/cgroup
      cat /proc/self/cgroup
      grep -s . cgroup.type cpu.idle cpu.max cpu.weight memory.high memory.low memory.max memory.min memory.oom.group memory.swap.max
      [ $(cat pids.max) = max ] || [ $(cat pids.max) -gt 1000 ] && echo many pids
      echo oom_score_adj $(cat /proc/self/oom_score_adj)
      cd "$(find /node -type d -inum $(stat -c %i .) 2>/dev/null)/.."
      grep -s . cpu.max memory.max memory.oom.group | sed 's/^/pod /'
      # podinit has the pod's limits one level below its weight, so that they spare PID 1.
      [ "${PWD##*/}" != apps ] || cd ..
      grep -sH . cpu.weight | sed 's/^/pod /'
