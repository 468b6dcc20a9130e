# A pod weighs as much as its containers request at once.
apiVersion: v1
kind: Pod
metadata:
  name: node-cgroup-burstable
spec:
  restartPolicy: Never
  volumes: [{name: cgroups, hostPath: {path: /sys/fs/cgroup}}]
  initContainers:
  - name: init
    image: localhost/busybox:1
    resources: {requests: {cpu: 300m}}
    command: ["true"]
  containers:
  - name: requests
    image: localhost/busybox:1
    resources: {requests: {cpu: 250m, memory: 1Mi}}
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
  - name: limits
    image: localhost/busybox:1
    resources: {requests: {cpu: 100m, memory: 1Mi}, limits: {cpu: 900m, memory: 64Mi}}
    volumeMounts: *node
    command: *show
