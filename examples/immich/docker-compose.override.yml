# Adds Percepta beside Immich's own machine-learning service. Put this file next to Immich's
# docker-compose.yml, and run `docker compose up -d`. docs/immich.md has the details.
services:
  percepta:
    # `docker build -t percepta .` makes this image. No registry has one of ours.
    image: percepta
    pull_policy: never
    # Immich sends no key. This service publishes no port, so other machines cannot reach it.
    command: ["--immich", "--no-api-key", "--forward", "http://immich-machine-learning:3003"]
    volumes:
      - percepta-cache:/cache
    restart: always

  immich-server:
    environment:
      IMMICH_MACHINE_LEARNING_URL: http://percepta:3003

volumes:
  percepta-cache:
