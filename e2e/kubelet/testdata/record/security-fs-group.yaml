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
      /disk 2777 0:6000
      /disk/file 644 1000:6000
      /sub 2777 0:6000
      /sub/file 644 1000:6000
      /memory 3777 0:6000
      /host 755 0:0
      /fields/namespace 440 0:6000
      default
