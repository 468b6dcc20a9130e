# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: BestEffort
containers:
  - name: by-name
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      Uid:	1000	1000	1000	1000
      Gid:	1000	1000	1000	1000
      Groups:	1000 2000 4000 5000 
      /home/app
  - name: by-number
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      Uid:	1000	1000	1000	1000
      Gid:	7	7	7	7
      Groups:	7 2000 4000 5000 
      /home/app
  - name: root
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      Uid:	0	0	0	0
      Gid:	0	0	0	0
      Groups:	0 2000 4000 5000 
      /root
  - name: unknown
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      Uid:	4321	4321	4321	4321
      Gid:	0	0	0	0
      Groups:	0 2000 4000 5000 
      /
