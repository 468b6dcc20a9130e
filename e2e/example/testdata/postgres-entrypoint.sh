#!/bin/sh
# Does as much of the postgres image's job as the example needs: it makes a database the first time, and drops root.
# The image has the result of initdb, which would take an emulated machine minutes.
set -e
[ "$1" = postgres ] || exec "$@"
if [ "$(id -u)" = 0 ]; then
	mkdir -p "$PGDATA"
	chown postgres:postgres "$PGDATA"
	chmod 700 "$PGDATA"
	exec /usr/bin/setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi
if [ ! -e "$PGDATA/PG_VERSION" ]; then
	cp -r /initdb/* "$PGDATA"
	echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
	echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
	postgres --single -F postgres >/dev/null <<-END
		CREATE USER $POSTGRES_USER SUPERUSER PASSWORD '$POSTGRES_PASSWORD'
		ALTER DATABASE template1 RENAME TO $POSTGRES_USER
	END
	sync -f "$PGDATA"
fi
exec "$@"
