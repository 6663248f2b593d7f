add_subdirectory(hardware)
add_subdirectory(os)
add_subdirectory(status)
add_subdirectory(text)
