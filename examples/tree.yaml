# Each half restarts its own members, up to 4 times in 60 s. A fifth crash ends
# that half, and the root then restarts everything.
x-idle: &idle
  command: [sh, -c, 'trap "exit 0" TERM; sleep infinity & wait']
groups:
  - name: root
    strategy: one_for_all
    members:
      - name: storage
        maxRestarts: 4
        withinSeconds: 60
        members:
          - {name: db, <<: *idle}
          - {name: cache, <<: *idle}
      - name: serving
        maxRestarts: 4
        withinSeconds: 60
        members:
          - {name: api, <<: *idle}
          - {name: worker, <<: *idle}
