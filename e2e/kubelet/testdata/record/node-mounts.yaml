# Written by scripts/kubelet/record.sh. Do not edit.
recordedWith: kubelet 1.34.3, containerd 2.4.2, runc 1.4.1, cgroup v2
phase: Succeeded
qosClass: Burstable
containers:
  - name: plain
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      / overlay rw,relatime
      /dev tmpfs rw,nosuid 65536k
      /dev/mqueue mqueue rw,nosuid,nodev,noexec,relatime
      /dev/pts devpts rw,nosuid,noexec,relatime rw,gid=5,mode=620,ptmxmode=666
      /dev/shm tmpfs rw,relatime 65536k
      /dev/termination-log tmpfs rw,relatime
      /etc/hostname tmpfs rw,relatime
      /etc/hosts tmpfs rw,relatime
      /etc/resolv.conf tmpfs rw,relatime
      /proc proc rw,nosuid,nodev,noexec,relatime rw
      /proc/acpi tmpfs ro,relatime
      /proc/bus proc ro,nosuid,nodev,noexec,relatime rw
      /proc/fs proc ro,nosuid,nodev,noexec,relatime rw
      /proc/interrupts tmpfs rw,nosuid 65536k
      /proc/irq proc ro,nosuid,nodev,noexec,relatime rw
      /proc/kcore tmpfs rw,nosuid 65536k
      /proc/keys tmpfs rw,nosuid 65536k
      /proc/sys proc ro,nosuid,nodev,noexec,relatime rw
      /proc/sysrq-trigger proc ro,nosuid,nodev,noexec,relatime rw
      /proc/timer_list tmpfs rw,nosuid 65536k
      /sys sysfs ro,nosuid,nodev,noexec,relatime
      /sys/firmware tmpfs ro,relatime
      /sys/fs/cgroup cgroup2 ro,nosuid,nodev,noexec,relatime rw,nsdelegate
      /v/disk tmpfs rw,relatime
      /v/downward tmpfs ro,relatime 196608k
      /v/host tmpfs ro,relatime
      /v/memory tmpfs rw,relatime 196608k
      /v/sized tmpfs rw,relatime 8192k
  - name: privileged
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      / overlay rw,relatime
      /dev tmpfs rw,nosuid 65536k
      /dev/mqueue mqueue rw,nosuid,nodev,noexec,relatime
      /dev/pts devpts rw,nosuid,noexec,relatime rw,gid=5,mode=620,ptmxmode=666
      /dev/shm tmpfs rw,relatime 65536k
      /dev/termination-log tmpfs rw,relatime
      /etc/hostname tmpfs rw,relatime
      /etc/hosts tmpfs rw,relatime
      /etc/resolv.conf tmpfs rw,relatime
      /proc proc rw,nosuid,nodev,noexec,relatime rw
      /sys sysfs rw,nosuid,nodev,noexec,relatime
      /sys/fs/cgroup cgroup2 rw,nosuid,nodev,noexec,relatime rw,nsdelegate
  - name: read-only
    restartCount: 0
    state:
      terminated:
        exitCode: 0
        reason: Completed
    stdout: |
      / overlay ro,relatime
      /dev tmpfs rw,nosuid 65536k
      /dev/mqueue mqueue rw,nosuid,nodev,noexec,relatime
      /dev/pts devpts rw,nosuid,noexec,relatime rw,gid=5,mode=620,ptmxmode=666
      /dev/shm tmpfs rw,relatime 65536k
      /dev/termination-log tmpfs rw,relatime
      /etc/hostname tmpfs ro,relatime
      /etc/hosts tmpfs rw,relatime
      /etc/resolv.conf tmpfs ro,relatime
      /proc proc rw,nosuid,nodev,noexec,relatime rw
      /proc/acpi tmpfs ro,relatime
      /proc/bus proc ro,nosuid,nodev,noexec,relatime rw
      /proc/fs proc ro,nosuid,nodev,noexec,relatime rw
      /proc/interrupts tmpfs rw,nosuid 65536k
      /proc/irq proc ro,nosuid,nodev,noexec,relatime rw
      /proc/kcore tmpfs rw,nosuid 65536k
      /proc/keys tmpfs rw,nosuid 65536k
      /proc/sys proc ro,nosuid,nodev,noexec,relatime rw
      /proc/sysrq-trigger proc ro,nosuid,nodev,noexec,relatime rw
      /proc/timer_list tmpfs rw,nosuid 65536k
      /sys sysfs ro,nosuid,nodev,noexec,relatime
      /sys/firmware tmpfs ro,relatime
      /sys/fs/cgroup cgroup2 ro,nosuid,nodev,noexec,relatime rw,nsdelegate
