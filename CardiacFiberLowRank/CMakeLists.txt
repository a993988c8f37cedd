slicerMacroBuildScriptedModule(
  NAME CardiacFiberLowRank
  SCRIPTS CardiacFiberLowRank.py
  RESOURCES Resources/Icons/CardiacFiberLowRank.png Resources/UI/CardiacFiberLowRank.ui
)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT CardiacFiberLowRank.py)
endif()
