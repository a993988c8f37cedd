cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(CardiacFiber)

# Set these three, and scm_url in CardiacFiber.json, to where the repository is published.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerCardiacFiber")
set(EXTENSION_ICONURL "https://example.org/SlicerCardiacFiber/Resources/CardiacFiber.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerCardiacFiber/Resources/Screenshots/result.png")
set(EXTENSION_CONTRIBUTORS "The CardiacFiber developers")
set(EXTENSION_DESCRIPTION "The 3D fiber field of a heart, with its uncertainty, from cardiac diffusion MRI.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Both modules import the library from the folder in which they are installed.
file(GLOB_RECURSE library_scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS CardiacFiberLib/*.py)
file(GLOB_RECURSE library_resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  CardiacFiberLib/*.css CardiacFiberLib/*.npz CardiacFiberLib/*.typed CardiacFiberLib/*.ui)
slicerMacroBuildScriptedModule(NAME CardiacFiberLib SCRIPTS ${library_scripts} RESOURCES ${library_resources})

add_subdirectory(CardiacFiberMLFE)
add_subdirectory(CardiacFiberLowRank)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
