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
      Limit                     Soft Limit           Hard Limit           Units     
      Max cpu time              unlimited            unlimited            seconds   
      Max file size             unlimited            unlimited            bytes     
      Max data size             unlimited            unlimited            bytes     
      Max stack size            8388608              unlimited            bytes     
      Max core file size        0                    unlimited            bytes     
      Max resident set          unlimited            unlimited            bytes     
      Max open files            1024                 4096                 files     
      Max locked memory         8388608              8388608              bytes     
      Max address space         unlimited            unlimited            bytes     
      Max file locks            unlimited            unlimited            locks     
      Max msgqueue size         819200               819200               bytes     
      Max nice priority         0                    0                    
      Max realtime priority     0                    0                    
      Max realtime timeout      unlimited            unlimited            us        
