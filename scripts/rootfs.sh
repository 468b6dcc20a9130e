#!/bin/sh
# rootfs.sh DIR: make a small root filesystem from the host's static busybox.
set -eu
dir=$1
busybox=$(command -v busybox)
mkdir -p "$dir/bin" "$dir/etc" "$dir/tmp" "$dir/proc" "$dir/sys" "$dir/dev"
chmod 755 "$dir" "$dir/bin" "$dir/etc"
chmod 1777 "$dir/tmp"
install -m 755 "$busybox" "$dir/bin/busybox"
for applet in $("$busybox" --list); do
	[ "$applet" = busybox ] || ln -sf busybox "$dir/bin/$applet"
done
cat >"$dir/etc/passwd" <<'END'
root:x:0:0::/root:/bin/sh
web:x:101:102::/home/web:/bin/sh
nobody:x:65534:65534::/:/bin/sh
END
cat >"$dir/etc/group" <<'END'
root:x:0:
web:x:102:
logs:x:200:web
nogroup:x:65534:
END
chmod 644 "$dir/etc/passwd" "$dir/etc/group"
