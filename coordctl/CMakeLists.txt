add_subdirectory(commands)
add_subdirectory(jobfile)
add_subdirectory(migrate)
add_subdirectory(output)
add_subdirectory(report)
add_subdirectory(request)
add_subdirectory(session)

coord_program(coordctl SOURCES main.cc DEPS coordctl_commands)
