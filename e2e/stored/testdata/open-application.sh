# Usage, inside scripts/sandbox.sh: open-application.sh STATE.tar.gz
# Prints what podinit makes of stored applications, as after a reboot. It must print opened-application.txt.
state=$1
# shellcheck source=common.sh
. "${0%/*}/common.sh"
# shellcheck source=application.sh
. "${0%/*}/application.sh"
unset PODINIT_NETWORK
unpack "$state"
# The archive may have been written a moment ago, but this is to be another boot.
cat /proc/sys/kernel/random/uuid >boot_id
mount --bind boot_id /proc/sys/kernel/random/boot_id

show() { echo "\$ $1"; eval "$1" 2>&1; }

show 'podinit resume | sort'
await podinit exec -n shop client -- wget -qO- db/boots
show 'podinit exec -n shop client -- wget -qO- db/boots'
show 'podinit exec -n shop client -- sh -c "echo \$DB_SERVICE_HOST" | cmp - /var/lib/address && echo the same address'
show 'podinit apply -n shop shop | sort'

show 'await fs/bin/wget -qO- -Y off http://127.0.0.1:8003/boots; podinit exec -n notes web -- cat /data/boots /scratch/boots /boots'
show 'podinit up -d notes 2>/dev/null | sort'

show 'podinit down -n shop | sort'
show 'podinit down --volumes notes | sed -E "s/anonymous\.[^ ]*/ANONYMOUS/" | sort'
show 'podinit ps -q; cd /var/lib/podinit; find claims -name boots | cut -d/ -f2,3; cd /run/pods'
