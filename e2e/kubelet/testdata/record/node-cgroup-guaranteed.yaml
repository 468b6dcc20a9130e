# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: Guaranteed
containers:
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      0::/
      cgroup.type:domain
      cpu.idle:0
      cpu.max:20000 100000
      cpu.weight:29
      memory.high:max
      memory.low:0
      memory.max:67108864
      memory.min:0
      memory.oom.group:1
      memory.swap.max:0
      many pids
      oom_score_adj -997
      pod cpu.max:20000 100000
      pod memory.max:67108864
      pod memory.oom.group:0
      pod cpu.weight:8
