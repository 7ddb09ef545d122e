exports_files(["load_test.cc"])
