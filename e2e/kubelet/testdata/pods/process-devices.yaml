# The nodes in /dev, and what the device cgroup allows.
apiVersion: v1
kind: Pod
metadata:
  name: process-devices
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      stat -c '%N %F %a %u:%g %t,%T' /dev /dev/pts/* $(ls -d /dev/* | grep -vx /dev/core)
      for device in 'null c 1 3' 'loop b 7 0' 'tun c 10 200' 'fuse c 10 229'; do
        mknod /dev/made-$device && { true </dev/made-${device%% *}; } 2>/dev/null && echo "$device opens" || echo "$device does not"
      done
