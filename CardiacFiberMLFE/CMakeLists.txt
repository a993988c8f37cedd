slicerMacroBuildScriptedModule(
  NAME CardiacFiberMLFE
  SCRIPTS CardiacFiberMLFE.py
  RESOURCES Resources/Icons/CardiacFiberMLFE.png Resources/UI/CardiacFiberMLFE.ui
)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT CardiacFiberMLFE.py)
endif()
