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
      /dev directory 755 0:0 0,0
      /dev/pts/ptmx character special file 666 0:0 5,2
      '/dev/fd' -> '/proc/self/fd' symbolic link 777 0:0 0,0
      /dev/full character special file 666 0:0 1,7
      /dev/mqueue directory 1777 0:0 0,0
      /dev/null character special file 666 0:0 1,3
      '/dev/ptmx' -> 'pts/ptmx' symbolic link 777 0:0 0,0
      /dev/pts directory 755 0:0 0,0
      /dev/random character special file 666 0:0 1,8
      /dev/shm directory 1777 0:0 0,0
      '/dev/stderr' -> '/proc/self/fd/2' symbolic link 777 0:0 0,0
      '/dev/stdin' -> '/proc/self/fd/0' symbolic link 777 0:0 0,0
      '/dev/stdout' -> '/proc/self/fd/1' symbolic link 777 0:0 0,0
      /dev/termination-log regular empty file 666 0:0 0,0
      /dev/tty character special file 666 0:0 5,0
      /dev/urandom character special file 666 0:0 1,9
      /dev/zero character special file 666 0:0 1,5
      null c 1 3 opens
      loop b 7 0 does not
      tun c 10 200 opens
      fuse c 10 229 does not
