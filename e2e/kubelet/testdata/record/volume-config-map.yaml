# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Failed
qosClass: BestEffort
containers:
  - name: main
    restartCount: 0
    state:
      terminated:
        exitCode: 1
        reason: Error
    stdout: |
      /all 777
      /all/blob 644
      /all/motd 644
      /all/run.sh 644
      /some/bin 755
      /some/bin/run 755
      /some/motd 600
       00 ff 0a
      script ran
      welcome
    stderr: |
      touch: /all/new: Read-only file system
      touch: /etc/motd: Read-only file system
