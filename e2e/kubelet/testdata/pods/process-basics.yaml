# A container starts as PID 1, with no terminal, input, blocked signal or stray descriptor.
apiVersion: v1
kind: Pod
metadata:
  name: process-basics
spec:
  restartPolicy: Never
  containers:
  - name: basics
    image: localhost/busybox:1
    command: [sh, -c, 'echo pid $$$$; umask; tty; wc -c; ls /proc/1/fd; cut -d " " -f 5,6 /proc/1/stat']
  - name: signals
    image: localhost/busybox:1
    # Signals 1 to 28 only: make leaves one of the C library's own ignored, for containerd to inherit.
    command: [sed, -En, 's/^(SigBlk|SigIgn):.*(.{7})$/\1 \2/p', /proc/self/status]
  - name: devices
    image: localhost/busybox:1
    command: [sh, -c, 'ls /dev | grep -vx core | xargs; stat -c "%n %a" /dev/shm /dev/termination-log; df -k /dev/shm | awk "END { print \$2 }"']
