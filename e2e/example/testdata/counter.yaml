# A container that counts its runs in a file of its own.
name: counter
services:
  counter:
    image: localhost/notes:1
    init: true
    restart: always
    command: sh -c 'echo run >>/tmp/runs; sync /tmp/runs; touch /dev/shm/counted; exec sleep 1d'
