# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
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
      cpu.max:max 100000
      cpu.weight:1
      memory.high:max
      memory.low:0
      memory.max:max
      memory.min:0
      memory.oom.group:1
      memory.swap.max:0
      many pids
      oom_score_adj 1000
      pod cpu.max:max 100000
      pod memory.max:max
      pod memory.oom.group:0
      pod cpu.weight:1
