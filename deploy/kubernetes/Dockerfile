# The image of the coordinator, from which the agents' pods also copy their programs. From the
# repository's root:
#
#   deploy/package tarball
#   docker build -f deploy/kubernetes/Dockerfile -t coord:0.1.0 .
#
# For Arm, make the aarch64 tarball and add --platform linux/arm64 --build-arg MACHINE=aarch64.
FROM scratch AS tarball
ARG MACHINE=x86_64
ADD build/tarball-${MACHINE}/package/coord-*.tar.gz /

FROM debian:12-slim
COPY --from=tarball /coord-*/ /opt/coord/
COPY deploy/kubernetes/run-agent /opt/coord/
ENV PATH=/opt/coord/bin:$PATH
USER 7410:7410
CMD ["coordd", "--help"]
