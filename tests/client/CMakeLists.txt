fenc_test(client_test
  SOURCES async_test.cc bench_test.cc client_test.cc command_test.cc credentials_test.cc
          csv_command_test.cc failover_test.cc fake_server.cc npy_test.cc plan_test.cc
          shared_memory_test.cc tensor_file_test.cc tensor_test.cc terminal_test.cc
  USES absl::synchronization fenc_client_cli fenc_client_files fenc_grpc)
