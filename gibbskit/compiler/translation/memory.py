"""LLVM code that allocates, reference-counts and frees the owners of arrays.

An owner is numba's `MemInfo`: reference count, destructor, its argument, data, size and allocator.
"""

# Arrays that Python keeps alive have no owner. Testing for that inline lets LLVM drop their
# reference counting, which would otherwise be most of an inner loop.
_COUNT_IF_OWNED = """
declare void @NRT_{0}(ptr)
define void @gibbskit_{0}(ptr %owner) alwaysinline {{
  %borrowed = icmp eq ptr %owner, null
  br i1 %borrowed, label %done, label %count
count:
  call void @NRT_{0}(ptr %owner)
  br label %done
done:
  ret void
}}
"""

# These replace numba's C functions, so that cached code loads without importing numba.
_ALLOCATE_AND_FREE = """
%Owner = type { i64, ptr, ptr, ptr, i64, ptr }
declare ptr @PyMem_RawMalloc(i64)
declare void @PyMem_RawFree(ptr)

define noalias ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) noinline {
  %align = zext i32 %alignment to i64
  %overhead = add i64 %align, 48
  %total = add i64 %size, %overhead
  %owner = call ptr @PyMem_RawMalloc(i64 %total)
  %failed = icmp eq ptr %owner, null
  br i1 %failed, label %done, label %fill
fill:
  %end = getelementptr i8, ptr %owner, i64 %overhead
  %address = ptrtoint ptr %end to i64
  %excess = urem i64 %address, %align
  %offset = sub i64 %overhead, %excess
  %data = getelementptr i8, ptr %owner, i64 %offset
  %counted = insertvalue %Owner zeroinitializer, i64 1, 0
  %with_data = insertvalue %Owner %counted, ptr %data, 3
  %with_size = insertvalue %Owner %with_data, i64 %size, 4
  store %Owner %with_size, ptr %owner
  br label %done
done:
  ret ptr %owner
}

define void @NRT_MemInfo_call_dtor(ptr %owner) noinline {
  %record = load %Owner, ptr %owner
  %destructor = extractvalue %Owner %record, 1
  %trivial = icmp eq ptr %destructor, null
  br i1 %trivial, label %free, label %destroy
destroy:
  %argument = extractvalue %Owner %record, 2
  %data = extractvalue %Owner %record, 3
  %size = extractvalue %Owner %record, 4
  call void %destructor(ptr %data, i64 %size, ptr %argument)
  br label %free
free:
  call void @PyMem_RawFree(ptr %owner)
  ret void
}
"""

SOURCE = _COUNT_IF_OWNED.format("incref") + _COUNT_IF_OWNED.format("decref") + _ALLOCATE_AND_FREE
