# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: behind-a-shell
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	0000000000000000
      CapEff:	0000000000000000
      CapBnd:	0000000000002000
      CapAmb:	0000000000000000
  - name: no-new-privs
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	0000000000002000
      CapEff:	0000000000002000
      CapBnd:	0000000000002000
      CapAmb:	0000000000000000
      NoNewPrivs:	1
  - name: ordinary-file
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	0000000000000000
      CapEff:	0000000000000000
      CapBnd:	0000000000002000
      CapAmb:	0000000000000000
  - name: plain
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	0000000000002000
      CapEff:	0000000000002000
      CapBnd:	00000000a80425fb
      CapAmb:	0000000000000000
      NoNewPrivs:	0
