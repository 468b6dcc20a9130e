# A request below its limit makes a pod Burstable. 250m is 256 shares, or a weight of 35.
apiVersion: v1
kind: Pod
metadata:
  name: qos-burstable
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    resources: {requests: {cpu: 250m}, limits: {cpu: 1500m}}
    command:
    - sh
    - -c
    - |
      cd /sys/fs/cgroup
      echo cpu $(cat cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us 2>/dev/null)
      grep -sx 256 cpu/cpu.shares >/dev/null || grep -sx 35 cpu.weight >/dev/null && echo a quarter of a core
      echo oom_score_adj $(cat /proc/self/oom_score_adj)
