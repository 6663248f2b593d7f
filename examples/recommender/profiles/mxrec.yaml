# yaml-language-server: $schema=../../../docs/job.schema.json
# What mxRec needs: Horovod on MPI, CANN, and the libraries inside its Python package.
framework: horovod
bind: none # mxRec binds its own threads.

setup: ${ASCEND_ROOT:-/usr/local/Ascend}/ascend-toolkit/set_env.sh

env:
  - USE_MPI: 1
    MXREC_MODE: ASC
    IGNORE_INFER_ERROR: 1
    HCCL_CONNECT_TIMEOUT: 1200
    HCCL_OP_RETRY_ENABLE: "L0:0, L1:0, L2:0"
    BIND_INFO: "0:12 12:48 60:48"

    MXREC_LOG_LEVEL: ERROR
    TF_CPP_MIN_LOG_LEVEL: 3
    ASCEND_GLOBAL_LOG_LEVEL: 3
    GLOG_stderrthreshold: 2

    PYTHONPATH:
      prepend: ${site_packages}/mx_rec/libasc
    LD_LIBRARY_PATH:
      prepend:
        - ${site_packages}/mx_rec/libasc
        - /usr/local/lib

  # The runtime of a separately installed GCC if the host has one, and else the system's.
  - choose:
      - when:
          exists: /usr/local/gcc7.3.0/lib64/libgomp.so.1
        LD_PRELOAD:
          append:
            - /usr/local/gcc7.3.0/lib64/libgomp.so.1
            - /usr/local/gcc7.3.0/lib64/libstdc++.so.6
      - LD_PRELOAD:
          append:
            - /usr/lib64/libgomp.so.1
            - /usr/lib64/libstdc++.so.6

  # On Arm, scikit-learn's own libgomp fails to load late. Its name depends on the release.
  - when:
      arch: aarch64
    LD_PRELOAD:
      append: ${site_packages}/scikit_learn.libs/libgomp-d22c30c5.so.1.0.0
