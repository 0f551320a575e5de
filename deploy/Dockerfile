# This file is an example, and is not tested. From the repository's root:
#   docker build -f deploy/Dockerfile -t minihdfs .
#   docker run --network host -v minihdfs:/data minihdfs datanode --join INVITATION
FROM rust:1.95 AS build
COPY . /source
RUN cargo install --locked --path /source/cli --root /built

FROM debian:stable-slim
RUN useradd --system minihdfs && install -d -o minihdfs /data
COPY --from=build /built/bin/hdfs /usr/local/bin/hdfs
USER minihdfs
ENV HDFS_HOME=/data
VOLUME /data
ENTRYPOINT ["hdfs"]
