# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: changed
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	00000000a80415fa
      CapEff:	00000000a80415fa
      CapBnd:	00000000a80415fa
      CapAmb:	0000000000000000
  - name: default
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	00000000a80425fb
      CapEff:	00000000a80425fb
      CapBnd:	00000000a80425fb
      CapAmb:	0000000000000000
  - name: not-root
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	0000000000000000
      CapEff:	0000000000000000
      CapBnd:	00000000a80435fb
      CapAmb:	0000000000000000
  - name: only-one
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      CapInh:	0000000000000000
      CapPrm:	0000000000000400
      CapEff:	0000000000000400
      CapBnd:	0000000000000400
      CapAmb:	0000000000000000
  - name: refused
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
    stderr: |
      chown: /tmp/file: Operation not permitted
