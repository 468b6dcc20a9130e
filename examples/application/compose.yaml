name: notes

x-database: &database
  PGHOST: db
  PGUSER: notes
  PGPASSWORD: ${DB_PASSWORD:?choose a password for the database}

services:
  proxy:
    image: nginx:1.28
    restart: always
    ports: ["8080:80"]
    volumes: [./nginx.conf:/etc/nginx/nginx.conf:ro]
    depends_on:
      # nginx looks the name up only as it starts.
      web: {condition: service_healthy, restart: true}

  web:
    image: localhost/notes:${VERSION:-1}
    build: &build
      context: notes
      args: {VERSION: "${VERSION:-1}"}
    restart: always
    environment:
      <<: *database
      REDIS_ADDRESS: cache:6379
    healthcheck:
      test: wget -qO /dev/null http://127.0.0.1:8000/ready
    depends_on:
      migrate: {condition: service_completed_successfully}
      cache: {condition: service_started}

  migrate:
    image: localhost/notes:${VERSION:-1}
    build: *build
    command: notes migrate
    environment: *database
    depends_on:
      db: {condition: service_healthy}

  db:
    image: postgres:17
    restart: always
    environment:
      POSTGRES_USER: notes
      POSTGRES_PASSWORD: ${DB_PASSWORD}
    post_start:
      # The image sets the password only in a new database. This makes a changed one count.
      - command:
          - sh
          - -c
          - |
            until pg_isready -q -h 127.0.0.1; do sleep 0.2; done
            echo "ALTER USER notes PASSWORD :'new'" | psql -q -U notes -v new="$$POSTGRES_PASSWORD"
    healthcheck:
      test: pg_isready -q -h 127.0.0.1 -U notes
      start_period: 2m
    volumes: [data:/var/lib/postgresql/data]

  cache:
    image: redis:7
    restart: always
    command: redis-server --save "" --protected-mode no

  backup:
    image: postgres:17
    restart: always
    init: true
    command: sh -c 'pg_dump -f /backups/partial && mv /backups/partial "/backups/$$(date +%F).sql" && exec sleep 1d'
    environment: *database
    volumes: [backups:/backups]
    depends_on:
      migrate: {condition: service_completed_successfully}

volumes:
  data:
  backups:
