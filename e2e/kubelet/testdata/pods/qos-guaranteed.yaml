# Limits alone make a pod Guaranteed, and show in the files of either cgroup version.
apiVersion: v1
kind: Pod
metadata:
  name: qos-guaranteed
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    resources: {limits: {cpu: 500m, memory: 64Mi}}
    command:
    - sh
    - -c
    - |
      cd /sys/fs/cgroup
      echo memory $(cat memory.max memory/memory.limit_in_bytes 2>/dev/null)
      echo cpu $(cat cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us 2>/dev/null)
      for f in memory.max memory/memory.limit_in_bytes; do [ ! -e $f ] || touch $f 2>/dev/null || echo read-only; done
