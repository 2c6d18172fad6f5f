# Builds the messages and installs the ROS side of the package, for colcon and for pip (setup.py).
cmake_minimum_required(VERSION 3.21)
project(arm_learning)

option(ARM_LEARNING_WHEEL "Leave the Python packages to setuptools" OFF)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)

file(GLOB messages RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES builtin_interfaces)

# The ROS wheels export include directories of the machine that built them.
get_property(imported DIRECTORY PROPERTY IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "__rosidl_generator_py$")
foreach(target IN LISTS imported)
  get_target_property(directories ${target} INTERFACE_INCLUDE_DIRECTORIES)
  if(directories)
    list(FILTER directories EXCLUDE REGEX "^/opt/python/")
    set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${directories}")
  endif()
endforeach()

if(NOT ARM_LEARNING_WHEEL)
  foreach(package arm_core arm_sim adp_controller ioc_agents)
    ament_python_install_package(${package})
  endforeach()
  # This joins the package that rosidl generates, and replaces its empty __init__.py.
  install(DIRECTORY arm_learning/ DESTINATION "${PYTHON_INSTALL_DIR}/arm_learning"
    PATTERN __pycache__ EXCLUDE)
endif()

function(install_node name module)
  set(script "${CMAKE_CURRENT_BINARY_DIR}/scripts/${name}")
  file(WRITE "${script}" "#!/usr/bin/env python3\nfrom ${module} import main\n\nraise SystemExit(main())\n")
  # With --symlink-install, the installed link has this file's own permissions.
  file(CHMOD "${script}" PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS "${script}" DESTINATION lib/${PROJECT_NAME})
endfunction()

install_node(arm-learning arm_learning.cli.main)
if(NOT ARM_LEARNING_WHEEL)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/scripts/arm-learning" DESTINATION bin)
endif()
install_node(arm_sim arm_sim.node)
install_node(adp_controller adp_controller.nodes.controller)
install_node(guard adp_controller.nodes.guard)
install_node(ioc_agents ioc_agents.node)
install_node(recorder arm_core.recorder.node)
install_node(demo_monitor arm_learning.system.demo_monitor)
install_node(teacher arm_learning.system.teacher)
install_node(demo_teacher arm_learning.system.demo_teacher)
install_node(viewer arm_learning.view.node)
install_node(console arm_learning.system.console)

install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
