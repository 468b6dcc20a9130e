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
      Umask:	0022
      TracerPid:	0
      NoNewPrivs:	0
      Seccomp:	2
      personality:00000000
      coredump_filter:00000033
      /proc/self/timerslack_ns:50000
      priority, nice and policy 20 0 0
      fd/0 character special file
      fd/1 fifo
      fd/2 fifo
      reopened
      / 755 0:0
      /tmp 1777 0:0
      /proc 555 0:0
      /sys 555 0:0
      bin dev etc home proc root sys tmp
    stderr: |
      reopened
